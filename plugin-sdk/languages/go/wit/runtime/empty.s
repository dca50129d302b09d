// Lets runtime.go declare functions with no body.
