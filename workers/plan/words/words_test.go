package words

import "testing"

func TestListsAreSortedAndShort(t *testing.T) {
	for want, names := range map[string][]string{
		"":                         nil,
		"a, b":                     {"b", "a"},
		"a, b, c, d, e":            {"e", "d", "c", "b", "a"},
		"a, b, c, d, e and 2 more": {"g", "f", "e", "d", "c", "b", "a"},
	} {
		if got := List(names); got != want {
			t.Errorf("%v gives %q, want %q", names, got, want)
		}
	}
}

func TestOnlyOneIsSingular(t *testing.T) {
	for n, want := range map[int]string{0: "0 nodes", 1: "1 node", 2: "2 nodes"} {
		if got := Count(n, "node"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
