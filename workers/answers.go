package workers

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/internal/turns"
	"github.com/windlass/windlass/workers/kube"
	"github.com/windlass/windlass/workers/plan/pass"
)

const (
	answerTimeout = 30 * time.Second
	// mostRounds is far above what a pass needs: each round's answers lead to at most one more.
	mostRounds = 30

	// How old a shared read may be, counted back from when the runner woke.
	liveAge    = 200 * time.Millisecond
	versionAge = 10 * time.Second
	machineAge = time.Hour
)

// consult calls the planner until it has no more questions. Answers that input already holds stand.
func (w *Workers) consult(ctx context.Context, within *inside, input *pass.Input, since time.Time, planner func() []pass.Question) error {
	var questions []pass.Question
	if input.Facts == nil {
		input.Facts = pass.Facts{}
		// A drain asks the same things at every pass, and planning a large cluster twice is costly.
		questions = within.usual
	}
	for range mostRounds {
		within.progress()
		answers := make([]pass.Answer, len(questions))
		var wg sync.WaitGroup
		for i, question := range questions {
			wg.Go(func() {
				value, err := w.answer(ctx, within, input, question, since)
				answers[i] = pass.Answer{Value: value, Err: google.Failure(err)}
				within.progress()
			})
		}
		wg.Wait()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for i, question := range questions {
			input.Facts[question] = answers[i]
			if watched, ok := answers[i].Value.(watched); ok {
				input.Facts[question] = pass.Answer{Value: watched.kube}
				input.Facts[askedAlike(question, pass.AskServices{})] = pass.Answer{Value: watched.services}
			} else if question == (pass.FollowServices{}) && answers[i].Err == nil {
				input.Facts[pass.AskServices{}] = answers[i]
			}
		}
		input.Now = w.config.Now()
		questions = planner()
		if len(questions) == 0 {
			return nil
		}
	}
	return fmt.Errorf("the planner still asks %v", questions)
}

func (w *Workers) answer(ctx context.Context, within *inside, input *pass.Input, question pass.Question, since time.Time) (any, error) {
	c := within.cloud
	shared := func(scope string, age time.Duration, read func(context.Context) (any, error)) (any, error) {
		// Reads for work under way go before those that only refresh a status.
		urgent := input.Record.Resource.GetReconciling()
		return c.reads.Get(ctx, sharedRead{question, scope, urgent}, since.Add(-age), func() (any, error) {
			ctx := turns.WithUrgency(w.life, urgent)
			// A wait for our own share of the quota is no fault of the cloud's, so it has no deadline.
			if err := c.traffic.AwaitTurn(ctx, question); err != nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()
			return read(ctx)
		})
	}
	if !record.OnGKE(input.Record.Resource) {
		share := func(age time.Duration, read func(context.Context) (any, error)) (any, error) {
			return shared("", age, read)
		}
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return w.config.Provider.Answer(ctx, Sources{c.access, w.config.Store, share}, input.Record.Resource.GetName(), question)
	}
	switch q := question.(type) {
	case pass.OfSecond:
		return w.answerOfSecond(ctx, within, input, q, since)
	case pass.AskBackendService:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.traffic.BackendService(ctx, q.Name) })
	case pass.AskBackendServices:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.traffic.BackendServices(ctx) })
	case pass.AskHealth:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.traffic.Health(ctx, q.BackendService, q.Group) })
	case pass.AskNEGs:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.traffic.NEGs(ctx, q.Whole) })
	case pass.AskNetwork:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.gke.Network(ctx, q.Name) })
	case pass.AskSubnet:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.gke.Subnet(ctx, q.Name) })
	case pass.AskSubnets:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.gke.Subnets(ctx, q.Network) })
	case pass.AskQuotas:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.gke.Quotas(ctx, q.Region) })
	case pass.AskMachine:
		return shared("", machineAge, func(ctx context.Context) (any, error) { return c.gke.Machine(ctx, q.Zone, q.Type) })
	case pass.AskServerConfig:
		location := path.Dir(path.Dir(input.Record.Resource.GetName()))
		return shared(location, versionAge, func(ctx context.Context) (any, error) { return c.gke.ServerConfig(ctx, location) })
	case pass.AskBindings:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return c.autoneg.Survey(ctx, q) })
	case pass.AskOtherProjects:
		return shared("", liveAge, func(ctx context.Context) (any, error) { return w.config.Store.HasOtherProjects(ctx, c.access.ID) })
	case pass.AskClaims:
		return w.claims.Get(ctx, q, since.Add(-liveAge), func() (any, error) {
			ctx, cancel := context.WithTimeout(w.life, answerTimeout)
			defer cancel()
			return w.storedClaims(ctx)
		})
	}
	return within.answer(ctx, input.Cloud.Cluster, question)
}

// sharedRead is a question, with whatever else its answer depends on.
type sharedRead struct {
	question pass.Question
	scope    string
	// urgent keeps a read from joining one that is far back in the queue.
	urgent bool
}

func (c *cloud) forgetBackendService(name string) {
	c.reads.Forget(func(read sharedRead, _ time.Time) bool {
		health, _ := read.question.(pass.AskHealth)
		return read.question == pass.AskBackendService{Name: name} || read.question == pass.AskBackendServices{} || health.BackendService == name
	})
}

func (c *cloud) forgetNEGs() {
	c.reads.Forget(func(read sharedRead, _ time.Time) bool {
		_, ofNEGs := read.question.(pass.AskNEGs)
		return ofNEGs
	})
}

func (c *cloud) forgetOldReads() {
	c.reads.Forget(func(read sharedRead, began time.Time) bool {
		_, ofMachine := read.question.(pass.AskMachine)
		return time.Since(began) > machineAge || !ofMachine && time.Since(began) > answerTimeout
	})
}

// inside is the connection to one cluster's control plane, made when first needed.
type inside struct {
	cloud   *cloud
	changed func()
	// progress is called at each round of answers.
	progress func()
	// usual are the questions to answer ahead of a pass, while the cluster is watched.
	usual []pass.Question

	mu     sync.Mutex
	client *kube.Client
	second *inside
}

// watched answers AskKube and AskServices together.
type watched struct {
	kube     *pass.Kube
	services *pass.Services
}

func (in *inside) connect(cluster *containerpb.Cluster) (*kube.Client, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.client != nil && !in.client.Serves(cluster) {
		in.client.Close()
		in.client = nil
	}
	if cluster == nil {
		return nil, errors.New("the cluster does not exist")
	}
	if in.client == nil {
		client, err := kube.Connect(in.cloud.access, cluster)
		if err != nil {
			return nil, err
		}
		in.client = client
	}
	return in.client, nil
}

func (in *inside) answer(ctx context.Context, cluster *containerpb.Cluster, question pass.Question) (any, error) {
	client, err := in.connect(cluster)
	if err != nil {
		return nil, err
	}
	if question == (pass.AskKube{}) {
		objects, services, err := client.Watch(ctx, in.changed)
		if err != nil {
			return nil, err
		}
		return watched{objects, services}, nil
	}
	if question == (pass.FollowServices{}) {
		return client.FollowServices(ctx, in.changed)
	}
	if question == (pass.AskWorkloads{}) {
		return client.Workloads(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	switch q := question.(type) {
	case pass.AskServices:
		return client.Services(ctx)
	case pass.AskDeployments:
		return client.Deployments(ctx, q.Name)
	case pass.AskVolumes:
		return client.Volumes(ctx)
	case pass.AskNodes:
		return client.Nodes(ctx, q.Pool)
	case pass.AskIngresses:
		return client.Ingresses(ctx)
	case pass.AskOccupants:
		return client.Occupants(ctx, q.Pool)
	}
	return nil, fmt.Errorf("no worker answers a %T", question)
}

func (in *inside) remember(facts pass.Facts, consulted map[pass.Question]bool) {
	in.usual = nil
	if answer, watching := facts[pass.AskKube{}]; !watching || answer.Err != nil {
		return
	}
	for question, answer := range facts {
		switch question.(type) {
		case pass.AskKube, pass.AskBackendService, pass.AskHealth:
			if answer.Err == nil && consulted[question] {
				in.usual = append(in.usual, question)
			}
		}
	}
}

// keepWatches ends those that a decision has no use for.
func (in *inside) keepWatches(decision pass.Decision) {
	if in.second != nil {
		in.second.keepWatches(pass.Decision{Watching: decision.WatchingSecond})
	}
	if !decision.Watching {
		in.usual = nil
	}
	if in.client != nil && !decision.Watching {
		in.client.StopWatching()
	}
	if in.client != nil && !decision.Following {
		in.client.StopFollowing()
	}
}

func (in *inside) close() {
	if in.second != nil {
		in.second.close()
	}
	if in.client != nil {
		in.client.Close()
	}
}
