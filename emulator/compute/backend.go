package compute

import (
	"time"

	"github.com/windlass/windlass/emulator/internal/timers"
)

const (
	// HealthDelay is how long a serving endpoint takes to pass its health checks.
	HealthDelay = 100 * time.Millisecond
	// failureDelay is how long health checks take to notice that one has stopped.
	failureDelay = 500 * time.Millisecond
	// deprogramLag is how long the balancer keeps sending to an endpoint that has left its NEG.
	deprogramLag = 100 * time.Millisecond
)

type health string

const (
	unprobed  health = ""
	healthy   health = "HEALTHY"
	unhealthy health = "UNHEALTHY"
)

// backend is one NEG on one backend service.
type backend struct {
	lb      *balancer
	group   *group
	weight  float64
	members map[*Endpoint]*member
	// routed counts the members that are sent requests, and dead those of them that cannot answer.
	routed, dead int
	// rate is what each routed member receives, a second. last is the flow before it fell to zero.
	rate float64
	last flow
}

// flow is a stream of requests that ended, and so may have left some in flight.
type flow struct {
	rate  float64
	ended time.Time
}

// inFlight is how many of the flow's requests are still being answered.
func (f flow) inFlight() float64 {
	left := 1 - float64(time.Since(f.ended))/float64(longestRequest)
	return f.rate * meanRequest.Seconds() * max(0, left)
}

// member is one endpoint as one backend sees it.
type member struct {
	backend     *backend
	endpoint    *Endpoint
	health      health
	next        *timers.Timer
	leavesAt    time.Time // zero until its endpoint is removed
	routed      bool
	dead        bool
	routedSince time.Time
	last        flow
}

func attach(lb *balancer, g *group) *backend {
	b := &backend{lb: lb, group: g, members: map[*Endpoint]*member{}}
	g.backends[b] = true
	for _, e := range g.endpoints {
		b.add(e)
	}
	return b
}

// detach cuts every request in flight: connection draining does not apply to a whole NEG.
func (b *backend) detach() {
	delete(b.group.backends, b)
	for _, m := range b.members {
		m.drop()
	}
}

func (b *backend) setRate(rate float64) {
	if b.rate > 0 && rate == 0 {
		b.last = flow{b.rate, time.Now()}
	}
	b.rate = rate
}

func (b *backend) add(e *Endpoint) {
	m := &member{backend: b, endpoint: e}
	b.members[e] = m
	e.members[b] = m
	m.probeIn(b.lb.healthDelay)
}

func (m *member) after(d time.Duration, f func()) {
	m.next.Stop()
	m.next = m.backend.lb.api.timers.After(d, f)
}

func (m *member) probeIn(d time.Duration) {
	m.after(d, func() {
		m.health = unhealthy
		if m.endpoint.serving {
			m.health = healthy
		}
		m.route(m.endpoint.serving)
	})
}

func (m *member) processChanged() {
	if !m.leavesAt.IsZero() && m.routed && time.Now().After(m.leavesAt) {
		m.deprogram()
	}
	delay := m.backend.lb.healthDelay
	if !m.endpoint.serving {
		delay = failureDelay
		m.cut()
	}
	m.route(m.routed)
	if m.leavesAt.IsZero() {
		m.probeIn(delay)
	}
}

func (m *member) leave() {
	m.leavesAt = time.Now().Add(deprogramLag)
	m.after(deprogramLag, m.deprogram)
}

// deprogram counts draining from when it was due: a timer that is late on a busy machine must not
// fail requests.
func (m *member) deprogram() {
	m.route(false)
	if m.last.ended.After(m.leavesAt) {
		m.last.ended = m.leavesAt
	}
	m.after(min(m.backend.lb.draining, longestRequest), m.drop)
}

// route says whether the balancer sends to this member, and brings the backend's counts up to date.
func (m *member) route(routed bool) {
	b := m.backend
	m.count(-1)
	switch {
	case routed && !m.routed:
		m.routedSince = time.Now()
	case !routed:
		m.last = m.latestFlow()
	}
	m.routed = routed
	m.dead = routed && !m.endpoint.serving
	m.count(1)
	b.lb.rebalance()
}

func (m *member) count(delta int) {
	if m.routed {
		m.backend.routed += delta
	}
	if m.dead {
		m.backend.dead += delta
	}
}

func (m *member) latestFlow() flow {
	switch b := m.backend; {
	case !m.routed || m.dead:
		return m.last
	case b.rate > 0:
		return flow{b.rate, time.Now()}
	case b.last.ended.After(m.routedSince):
		return b.last
	}
	return m.last
}

// cut fails the requests that the member is still answering.
func (m *member) cut() {
	m.backend.lb.failed += m.latestFlow().inFlight()
	m.last = flow{}
}

func (m *member) drop() {
	m.cut()
	m.next.Stop()
	delete(m.backend.members, m.endpoint)
	delete(m.endpoint.members, m.backend)
}
