package spec

import pb "github.com/windlass/windlass/api/windlass/v1"

var changeClasses = map[Class]pb.Change_Class{
	Update: pb.Change_UPDATE, Rotate: pb.Change_ROTATE, Replace: pb.Change_REPLACE, Initial: pb.Change_INITIAL,
}

// Change returns the difference as plans and audit entries show it, for the named resource.
func (d Difference) Change(resource string) *pb.Change {
	change := &pb.Change{Resource: resource, Field: "spec." + d.Path, Class: changeClasses[d.Class], Action: pb.Change_SET}
	if d.Found != null {
		change.OldValue = d.Found
	}
	if d.Wanted != null {
		change.NewValue = d.Wanted
	}
	if d.Removal {
		change.Action = pb.Change_REMOVE
	} else if d.Cause == Released {
		change.Action = pb.Change_RELEASE
	}
	return change
}
