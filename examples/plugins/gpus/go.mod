// The bindings under build/ expect this name.
module plugin

go 1.25
