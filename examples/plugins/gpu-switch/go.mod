// The bindings under build/ expect this name.
module policy

go 1.25
