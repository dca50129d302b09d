package main

import _ "policy/build/bindings/wit_exports"

// The host calls the exports, and never this.
func main() {}
