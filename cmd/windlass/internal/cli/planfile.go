package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
)

const planFormat = 1

// planFile is what `plan -o json` prints and `plan --out` saves.
type planFile struct {
	Format     int            `json:"windlassPlan"`
	Pending    bool           `json:"pending"`
	Disruptive bool           `json:"disruptive"`
	Writes     []plannedWrite `json:"writes"`
	Resources  []plannedItem  `json:"resources"`
}

type plannedWrite struct {
	Target string          `json:"target"`
	Plan   json.RawMessage `json:"plan"`
}

type plannedItem struct {
	Name     string          `json:"name"`
	Action   string          `json:"action"`
	Etag     string          `json:"etag,omitempty"`
	Manifest json.RawMessage `json:"manifest"`
}

func newPlanFile(set *changeSet) (file planFile, err error) {
	file = planFile{Format: planFormat, Pending: len(set.writes) > 0, Disruptive: set.disruptive()}
	file.Writes, err = mapAll(set.writes, func(w *write) (plannedWrite, error) {
		plan, err := manifest.JSON(w.fullPlan())
		return plannedWrite{w.head.GetName(), plan}, err
	})
	if err != nil {
		return file, err
	}
	file.Resources, err = mapAll(set.items, func(i *item) (plannedItem, error) {
		declared, err := manifest.JSON(manifest.Declared(i.Resource))
		return plannedItem{i.GetName(), i.action(), i.storedEtag(), declared}, err
	})
	return file, err
}

func savePlan(path string, set *changeSet) error {
	file, err := newPlanFile(set)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := writeValue(&text, "json", file); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}

func readPlan(path string) (file planFile, documents []manifest.Document, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return file, nil, fmt.Errorf("--plan: %w", err)
	}
	if json.Unmarshal(text, &file) != nil || file.Format != planFormat {
		return file, nil, fmt.Errorf("--plan: %s is not a plan of this version: make one with `windlass plan --out`", path)
	}
	for _, resource := range file.Resources {
		read, err := manifest.Read(path, bytes.NewReader(resource.Manifest))
		if err != nil || len(read) != 1 || read[0].GetName() != resource.Name {
			return file, nil, errors.Join(fmt.Errorf("--plan: the entry of %s is damaged: plan again", resource.Name), err)
		}
		documents = append(documents, manifest.Document{Resource: read[0].Resource, Position: path})
	}
	return file, documents, nil
}

// prepareReviewed returns a saved plan's writes, if the server and any manifests still agree with it.
func (a *app) prepareReviewed(ctx context.Context, path string, files, args []string) (*changeSet, error) {
	file, documents, err := readPlan(path)
	if err != nil {
		return nil, err
	}
	if len(files)+len(args) > 0 {
		given, err := a.load(files, args)
		if err != nil {
			return nil, err
		}
		if name := firstDifferent(given, documents); name != "" {
			return nil, fmt.Errorf("the manifests differ from the plan at %s: plan again", name)
		}
	}
	set, err := a.compare(ctx, documents)
	if err != nil {
		return nil, err
	}
	etags := map[string]string{}
	for _, resource := range file.Resources {
		etags[resource.Name] = resource.Etag
	}
	for _, i := range set.items {
		if i.storedEtag() != etags[i.GetName()] {
			return nil, fmt.Errorf("%s has changed since the plan was made: plan again", i.GetName())
		}
	}
	if err := a.preview(ctx, set); err != nil {
		return nil, err
	}
	return set, checkNoNewDisruption(file, set)
}

func firstDifferent(given, planned []manifest.Document) string {
	others := indexByName(planned)
	for _, d := range given {
		if other, ok := others[d.GetName()]; !ok || !sameDeclaration(d.Resource, other.Resource) {
			return d.GetName()
		}
		delete(others, d.GetName())
	}
	if i := slices.IndexFunc(planned, func(d manifest.Document) bool { return others[d.GetName()].Resource != nil }); i >= 0 {
		return planned[i].GetName()
	}
	return ""
}

// checkNoNewDisruption catches a change in the cloud, which no etag shows.
func checkNoNewDisruption(file planFile, set *changeSet) error {
	reviewed := map[string]int{}
	for _, w := range file.Writes {
		var plan struct{ Disruptions []string }
		if err := json.Unmarshal(w.Plan, &plan); err != nil {
			return fmt.Errorf("--plan: %w", err)
		}
		reviewed[w.Target] = len(plan.Disruptions)
	}
	for _, w := range set.writes {
		if now := w.plan.GetDisruptions(); len(now) > reviewed[w.head.GetName()] {
			return fmt.Errorf("%s would now disrupt more than the plan showed (%q): plan again", w.head.GetName(), now)
		}
	}
	return nil
}
