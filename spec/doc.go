// Package spec compares what users declare with what the cloud holds, and builds the requests that
// close the gap. It is pure: no I/O, clock or logging, no argument is changed, and results come in
// a fixed order.
//
// A spec is read as a flat list of settings, one for each value, list, map key or list entry that
// it sets, each under a JSON path. A [Baseline] remembers the settings last applied, which is how
// [Compare] tells an edit from drift. Package rules says what changing each field does; traits.go
// says how the cloud spells it.
package spec
