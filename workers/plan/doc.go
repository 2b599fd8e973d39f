// Package plan decides what to do next for one cluster and its pools. It is pure: values go in, and
// steps or a reasoned wait come out.
//
// A pass starts from the stored record and one reading of the cloud. Whatever else it needs, such as
// a cluster's pods, it returns as Questions. The caller answers them and runs the pass again; only a
// Decision with no Questions counts. The caller saves that, then takes its Steps, and hands their
// Results to the next pass.
//
// Every pass works out everything from what it sees. Memory holds only what the cloud cannot tell:
// names chosen, values to put back, and when a wait began. A pass that is lost in a crash is
// therefore simply made again.
//
// A declared pool has one or more members, which are GKE pools. The oldest member that meets the
// spec is the target; if none does, a successor is made. Every other member is drained and deleted.
// Rotation, rollback, and an edit in mid-rotation are that one rule.
package plan
