// Package edit holds the logic of every write, as pure functions from one record to the next.
//
// No function changes the record that it is given. A refusal is an *Error.
package edit
