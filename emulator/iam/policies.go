package iam

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/iam/apiv1/iampb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/rest"
)

// conditionsVersion is the policy version that may hold conditional bindings.
const conditionsVersion = 3

type policyHandler func(owner string, r *rest.Request) (any, error)

func onProjectPolicy(handle policyHandler) func(*rest.Request) (any, error) {
	return func(r *rest.Request) (any, error) { return handle(r.Project, r) }
}

func (a *API) onAccountPolicy(handle policyHandler) func(*rest.Request) (any, error) {
	return a.onAccount(func(found *account, r *rest.Request) (any, error) { return handle(found.Email, r) })
}

func deletedMember(member string, uniqueID uint64) string {
	return fmt.Sprintf("deleted:%s?uid=%d", member, uniqueID)
}

func (a *API) policy(owner string) *iampb.Policy {
	if policy := a.policies[owner]; policy != nil {
		return policy
	}
	return &iampb.Policy{Etag: []byte{0, 0x20, 1}}
}

func hasConditions(policy *iampb.Policy) bool {
	return slices.ContainsFunc(policy.Bindings, func(binding *iampb.Binding) bool { return binding.Condition != nil })
}

// getPolicy shows a caller that does not ask for version 3 each conditional binding under a made-up role.
func (a *API) getPolicy(owner string, r *rest.Request) (any, error) {
	request := &iampb.GetIamPolicyRequest{}
	if err := r.Decode(request); err != nil {
		return nil, err
	}
	policy := proto.CloneOf(a.policy(owner))
	if request.Options.GetRequestedPolicyVersion() == conditionsVersion || r.Query.Get("options.requestedPolicyVersion") == strconv.Itoa(conditionsVersion) {
		return policy, nil
	}
	for _, binding := range policy.Bindings {
		if binding.Condition != nil {
			sum := sha256.Sum256([]byte(binding.Condition.Title + binding.Condition.Expression))
			binding.Role = fmt.Sprintf("%s_withcond_%x", binding.Role, sum[:10])
			binding.Condition = nil
			policy.Version = 1
		}
	}
	return policy, nil
}

func (a *API) setPolicy(owner string, r *rest.Request) (any, error) {
	request := &iampb.SetIamPolicyRequest{}
	if err := r.Decode(request); err != nil {
		return nil, err
	}
	policy := request.Policy
	old := a.policy(owner)
	switch {
	case policy == nil:
		return nil, rest.Invalid("The request must contain a policy.")
	case len(policy.Etag) > 0 && !bytes.Equal(policy.Etag, old.Etag):
		return nil, errConcurrentChange()
	case !slices.Contains([]int32{0, 1, conditionsVersion}, policy.Version):
		return nil, rest.Invalid("Invalid policy version %d.", policy.Version)
	case policy.Version != conditionsVersion && hasConditions(policy):
		return nil, rest.Invalid("Specified policy version (%d) must be at least 3 based on the policy's contents.", max(policy.Version, 1))
	case policy.Version != conditionsVersion && hasConditions(old) && len(policy.Etag) > 0:
		// Without an etag the write goes through, and the conditions are lost.
		return nil, rest.Invalid("Specified policy version (%d) cannot be less than the existing policy version (3).", max(policy.Version, 1))
	}
	for _, binding := range policy.Bindings {
		if err := a.checkBinding(binding); err != nil {
			return nil, err
		}
	}
	policy.Bindings = mergeBindings(policy.Bindings)
	if !slices.Contains(request.UpdateMask.GetPaths(), "audit_configs") {
		policy.AuditConfigs = old.AuditConfigs
	}
	policy.Version = 1
	if hasConditions(policy) {
		policy.Version = conditionsVersion
	}
	policy.Etag = a.newEtag()
	a.policies[owner] = policy
	return policy, nil
}

func errConcurrentChange() error {
	return rest.Aborted("There were concurrent policy changes. Please retry the whole read-modify-write with exponential backoff.")
}

func (a *API) checkBinding(binding *iampb.Binding) error {
	predefined := strings.HasPrefix(binding.Role, "roles/") || strings.HasPrefix(binding.Role, "organizations/")
	if strings.Contains(binding.Role, "_withcond_") || !predefined && a.roles[binding.Role] == nil {
		return rest.Invalid("Role (%s) does not exist in the resource's hierarchy.", binding.Role)
	}
	for _, member := range binding.Members {
		kind, name, typed := strings.Cut(member, ":")
		if !typed && member != "allUsers" && member != "allAuthenticatedUsers" {
			return rest.Invalid("The member %s is of an unknown type. Please set a valid type prefix for the member.", member)
		}
		madeByUser := strings.HasSuffix(name, ".iam.gserviceaccount.com") && !strings.HasPrefix(name, "service-")
		if kind == "serviceAccount" && madeByUser && a.accounts[name] == nil {
			return rest.Invalid("Service account %s does not exist.", name)
		}
	}
	return nil
}

// mergeBindings leaves one binding for each role and condition, sorted, with no member twice.
func mergeBindings(bindings []*iampb.Binding) (merged []*iampb.Binding) {
	byKey := map[[3]string]*iampb.Binding{}
	for _, binding := range bindings {
		key := [3]string{binding.Role, binding.Condition.GetTitle(), binding.Condition.GetExpression()}
		if same := byKey[key]; same != nil {
			same.Members = append(same.Members, binding.Members...)
		} else if len(binding.Members) > 0 {
			byKey[key] = binding
			merged = append(merged, binding)
		}
	}
	for _, binding := range merged {
		slices.Sort(binding.Members)
		binding.Members = slices.Compact(binding.Members)
	}
	slices.SortStableFunc(merged, func(a, b *iampb.Binding) int { return strings.Compare(a.Role, b.Role) })
	return merged
}
