package apiserver

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	defaultWatchSeconds = 1800
	// bookmarkInterval is the least time between bookmarks, which ride on changes that a watch
	// filters out. One more is sent as it times out.
	bookmarkInterval = time.Minute
)

// watcher is one open watch.
type watcher struct {
	filter    filter
	encoding  codec
	out       *bufio.Writer
	bookmarks bool
	lastSent  time.Time
	position  *change // the last change that it has dealt with
	err       error
}

func (s *Store) requestedVersion(text string) (uint64, error) {
	version, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version: %q", text))
	}
	if version > s.version {
		tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", version, s.version), 1)
		tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
		return 0, tooLarge
	}
	return version, nil
}

// watch streams changes until the caller goes. It returns an error only if it has written nothing.
func (s *Server) watch(ctx context.Context, w http.ResponseWriter, encoding codec, c call) error {
	f, err := parseFilter(c.resource, c.key.Namespace, c.query)
	if err != nil {
		return err
	}
	stream := &watcher{filter: f, encoding: encoding, out: bufio.NewWriterSize(w, 16<<10),
		bookmarks: c.query.Get("allowWatchBookmarks") == "true", lastSent: time.Now()}
	initial, version, err := s.startWatch(stream, c)
	if err != nil && !apierrors.IsResourceExpired(err) {
		return err
	}
	w.Header().Set("Content-Type", string(encoding)+";stream=watch")
	defer stream.flush(w)
	if err != nil {
		stream.send(watch.Error, statusOf(err))
		return nil
	}
	for _, o := range initial {
		stream.send(watch.Added, o)
	}
	if c.query.Get("sendInitialEvents") == "true" {
		stream.bookmark(version, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	seconds, _ := strconv.Atoi(c.query.Get("timeoutSeconds"))
	s.follow(ctx, w, stream, time.Duration(cmp.Or(seconds, defaultWatchSeconds))*time.Second)
	return nil
}

// startWatch positions a watcher, and returns the objects to send first and their version.
func (s *Server) startWatch(stream *watcher, c call) (initial []Object, version uint64, err error) {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	from, err := s.Store.requestedVersion(c.query.Get("resourceVersion"))
	if err != nil {
		return nil, 0, err
	}
	t := s.Store.table(c.resource)
	stream.position = t.newest
	switch send := c.query.Get("sendInitialEvents"); {
	case send == "true", send == "" && from == 0:
		initial = s.Store.find(stream.filter)
	case from == 0:
	case from < t.oldest.version:
		err = apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", from, t.oldest.version))
	default:
		for stream.position = t.oldest; stream.position.next != nil && stream.position.next.version <= from; {
			stream.position = stream.position.next
		}
	}
	return initial, s.Store.version, err
}

func (s *Server) follow(ctx context.Context, w http.ResponseWriter, stream *watcher, timeout time.Duration) {
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	for ending := false; stream.err == nil; {
		s.Lock.Lock()
		t := s.Store.table(stream.filter.resource)
		if t.wake == nil {
			t.wake = make(chan struct{})
		}
		newest := t.newest
		wake := t.wake
		version := s.Store.version
		s.Lock.Unlock()

		for stream.position != newest && stream.err == nil {
			stream.position = stream.position.next
			stream.sendChange(stream.position)
		}
		if ending || time.Since(stream.lastSent) > bookmarkInterval {
			stream.bookmark(version, nil)
		}
		if ending {
			return
		}
		stream.flush(w)
		select {
		case <-wake:
		case <-deadline.C:
			ending = true
		case <-ctx.Done():
			return
		}
	}
}

func (w *watcher) sendChange(c *change) {
	switch was, is := w.filter.matches(c.before), w.filter.matches(c.after); {
	case was && is:
		w.send(watch.Modified, c.after)
	case is:
		w.send(watch.Added, c.after)
	case was:
		last := Edit(c.before)
		last.SetResourceVersion(strconv.FormatUint(c.version, 10))
		w.send(watch.Deleted, last)
	}
}

func (w *watcher) bookmark(version uint64, annotations map[string]string) {
	if !w.bookmarks {
		return
	}
	mark := w.filter.resource.blank()
	mark.GetObjectKind().SetGroupVersionKind(w.filter.resource.GroupVersionKind)
	mark.SetResourceVersion(strconv.FormatUint(version, 10))
	mark.SetAnnotations(annotations)
	w.send(watch.Bookmark, mark)
}

func (w *watcher) send(kind watch.EventType, value typedValue) {
	if w.err != nil {
		return
	}
	var frame []byte
	frame, w.err = w.encoding.encodeEvent(kind, value)
	if w.err == nil {
		_, w.err = w.out.Write(frame)
	}
	w.lastSent = time.Now()
}

func (w *watcher) flush(response http.ResponseWriter) {
	w.err = cmp.Or(w.err, w.out.Flush(), http.NewResponseController(response).Flush())
}
