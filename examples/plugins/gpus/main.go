package main

import _ "plugin/build/bindings/wit_exports"

// The host calls the exports, and never this.
func main() {}
