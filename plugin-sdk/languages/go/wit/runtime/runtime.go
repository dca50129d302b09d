// Package runtime has the memory and handles that the generated bindings need.
package runtime

import (
	"runtime"
	"unsafe"
)

// Handle is a resource of the host's. 0 stands for none.
type Handle struct{ value int32 }

func MakeHandle(value int32) *Handle { return &Handle{value} }
func (h *Handle) Use() int32         { return h.value }
func (h *Handle) Set(value int32)    { h.value = value }
func (h *Handle) Take() int32        { return h.TakeOrNil() }

func (h *Handle) TakeOrNil() (value int32) {
	value, h.value = h.value, 0
	return value
}

// Allocate gives memory of any alignment up to 8, which stays until the pinner lets go of it.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	memory := unsafe.Pointer(&make([]uint64, size/8+1)[0])
	pinner.Pin(memory)
	return memory
}

var (
	// What the host has written into, until the bindings have pointers of their own to it.
	incoming runtime.Pinner
	started  bool
)

func init() { started = true }

func Unpin() { incoming.Unpin() }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, align, size uintptr) unsafe.Pointer {
	if !started {
		// The WASI adapter wants its own memory before Go has a heap.
		memory := sbrk(size + align)
		return unsafe.Add(memory, -uintptr(memory)&(align-1))
	}
	// No import may be called from here. While pinned, an allocation neither starts nor helps a collection, which would
	// read the time of day. It may still read the monotonic clock.
	procPin()
	pauseClock(true)
	memory := Allocate(&incoming, size, align)
	copy(unsafe.Slice((*byte)(memory), size), unsafe.Slice((*byte)(old), oldSize))
	pauseClock(false)
	procUnpin()
	return memory
}
