package workers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/hooks"
	"github.com/windlass/windlass/record"
	"github.com/windlass/windlass/workers/autoneg"
	"github.com/windlass/windlass/workers/gke"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/internal/recent"
	"github.com/windlass/windlass/workers/plan/pass"
	"github.com/windlass/windlass/workers/traffic"
)

// cloud holds one project's clients, and the reads that its clusters share.
type cloud struct {
	access  *google.Project
	gke     *gke.Project
	traffic *traffic.Project
	autoneg *autoneg.Installer
	reads   recent.Reads[sharedRead]
	// used is guarded by the lock of Workers.
	used bool
}

func (w *Workers) cloud(project string) (*cloud, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.clouds[project] == nil {
		access, err := w.connection.Project(project)
		if err != nil {
			return nil, err
		}
		c := &cloud{access: access}
		var errs [3]error
		c.gke, errs[0] = gke.New(w.life, access)
		c.traffic, errs[1] = traffic.New(w.life, access)
		c.autoneg, errs[2] = autoneg.New(w.life, access, func(ctx context.Context) ([]record.Grant, error) {
			return w.config.Store.Grants(ctx, project)
		})
		if err := errors.Join(errs[:]...); err != nil {
			return nil, fmt.Errorf("make the clients of project %s: %w", project, err)
		}
		w.clouds[project] = c
	}
	w.clouds[project].used = true
	return w.clouds[project], nil
}

// forgetIdleClouds drops the clients of projects that are not leased, and were not asked about since the last time.
func (w *Workers) forgetIdleClouds() {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.clouds, func(project string, c *cloud) bool {
		used := c.used || w.projects[project] != nil
		c.used = false
		return !used
	})
}

func (w *Workers) settings() pass.Settings {
	return pass.Settings{Soak: w.config.Soak, TrafficStep: w.config.TrafficStep}
}

// Preview returns what the workers would do for a record, which need not be stored. It writes nothing.
func (w *Workers) Preview(ctx context.Context, stored *record.Cluster) (*pb.Plan, error) {
	c, err := w.cloud(record.Project(stored.Resource.GetName()))
	if err != nil {
		return nil, err
	}
	input, err := w.previewInput(ctx, stored)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	planner, err := w.plannerOf(stored)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	if record.OnGKE(stored.Resource) {
		input.Cloud = c.gke.Read(ctx, gke.QueryFor(stored))
	}
	if input.Cloud.Err != nil {
		return nil, AsStatus(input.Cloud.Err)
	}
	within := &inside{cloud: c, changed: func() {}, progress: func() {}}
	defer within.close()
	var result *pb.Plan
	err = w.consult(ctx, within, &input, began, func() (questions []pass.Question) {
		result, questions = planner.Preview(input)
		return questions
	})
	return result, err
}

// previewInput has no fleet settings and no gates where there is no store, as when the doctor previews.
func (w *Workers) previewInput(ctx context.Context, stored *record.Cluster) (input pass.Input, err error) {
	input = pass.Input{Settings: w.settings(), Fleet: &pb.Fleet{}, Record: stored, Gates: hooks.Keeper{}, DriftCheck: 1}
	if w.config.Store != nil {
		input.Gates = hooks.Keeper{Config: w.config.Store.Hooks()}
		input.Fleet, err = w.config.Store.Fleet(ctx)
	}
	return input, err
}

func (w *Workers) storedClaims(ctx context.Context) (record.Claims, error) {
	if w.config.Store == nil {
		return record.Claims{}, nil
	}
	return w.config.Store.Claims(ctx)
}

// Cluster reads a cluster from GKE.
func (w *Workers) Cluster(ctx context.Context, name string) (*containerpb.Cluster, error) {
	return fromGKE(ctx, w, name, func(ctx context.Context, project *gke.Project) (*containerpb.Cluster, error) {
		return project.Cluster(ctx, name)
	})
}

// Clusters lists GKE's clusters under projects/P/locations/L. A partial list is an error.
func (w *Workers) Clusters(ctx context.Context, parent string) ([]*containerpb.Cluster, error) {
	return fromGKE(ctx, w, parent, func(ctx context.Context, project *gke.Project) ([]*containerpb.Cluster, error) {
		list, err := project.Clusters(ctx, parent)
		if missing := list.GetMissingZones(); len(missing) > 0 {
			return nil, status.Errorf(codes.Unavailable, "it cannot list %v now; try again, or name a location", missing)
		}
		return list.GetClusters(), err
	})
}

// ServerConfig reads the versions that GKE offers in projects/P/locations/L.
func (w *Workers) ServerConfig(ctx context.Context, location string) (*containerpb.ServerConfig, error) {
	if path.Base(location) == "serverConfig" {
		location = path.Dir(location)
	}
	return fromGKE(ctx, w, location, func(ctx context.Context, project *gke.Project) (*containerpb.ServerConfig, error) {
		return project.ServerConfig(ctx, location)
	})
}

func fromGKE[T any](ctx context.Context, w *Workers, name string, read func(context.Context, *gke.Project) (T, error)) (value T, err error) {
	c, err := w.cloud(record.Project(name))
	if err != nil {
		return value, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	value, err = read(ctx, c.gke)
	if err != nil {
		return value, AsStatus(google.Failure(err))
	}
	return value, nil
}

// AsStatus is a cloud's failure as a caller should see it. It is Windlass that was denied, not the caller.
func AsStatus(failure *pass.Failure) error {
	switch failure.Kind {
	case pass.NotFound, pass.Refused:
		return status.Errorf(failure.Code, "GKE: %s", failure.Message)
	case pass.Denied:
		return status.Errorf(codes.FailedPrecondition, "GKE denies Windlass's own credentials: %s", failure.Message)
	default:
		return status.Errorf(codes.Unavailable, "GKE: %s", failure.Message)
	}
}
