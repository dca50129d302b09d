package heddle

import (
	"strings"

	changes "policy/build/bindings/heddle_plugin_changes"
	planner "policy/build/bindings/heddle_plugin_planner"
	scheduler "policy/build/bindings/heddle_plugin_scheduler"
	shared "policy/build/bindings/heddle_plugin_types"
	verdicts "policy/build/bindings/heddle_plugin_verdicts"
	"policy/build/wit/types"
)

// Policy is a scheduler. With Defaults embedded, it needs only Schedule.
type Policy interface {
	// Schedule takes a turn, and gives the time for the next, or 0 to wait for a change.
	Schedule(*Round) uint64
	// An error is shown to the user.
	Admit(view *View, submission scheduler.Submission, existing *App) (scheduler.Admission, error)
	Queues(*View) []scheduler.Queue
	Shares(*View) []scheduler.Share
	Headroom(*View, *App) Resources
	Explain(*View, *App) types.Option[scheduler.Reason]
}

// Listener is a Policy that hears of each change just before the view shows it. What it did itself is not repeated.
type Listener interface {
	OnChange(*View, changes.Change)
}

// Planner is a Policy that takes reservations.
type Planner interface {
	Plans(*View) []planner.Plan
	// Fit finds room for a reservation in one of the plans. An error is shown to the user.
	Fit(*View, planner.Request) ([]changes.Slot, error)
}

// Defaults has one leaf, root.default, which takes every submission.
type Defaults struct{}

func (Defaults) Admit(_ *View, submission scheduler.Submission, _ *App) (scheduler.Admission, error) {
	return scheduler.Admission{Queue: "root.default", Priority: submission.Priority.Some(), LifetimeS: submission.LifetimeS}, nil
}

// Queues also has those in which an earlier scheduler has left applications.
func (Defaults) Queues(view *View) (queues []scheduler.Queue) {
	known := map[string]bool{}
	add := func(leaf string, state shared.QueueState) {
		for path := leaf; path != "" && !known[path]; path = path[:max(strings.LastIndex(path, "."), 0)] {
			known[path] = true
			queues = append(queues, scheduler.Queue{Path: path, Leaf: path == leaf, State: state, SubmitAcl: "*", AdminAcl: " "})
		}
	}
	add("root.default", shared.QueueStateRunning)
	for _, app := range view.Apps {
		add(app.Queue, shared.QueueStateDraining)
	}
	return queues
}

func (Defaults) Shares(*View) []scheduler.Share { return nil }

// Headroom is cut down by the host to what is free.
func (Defaults) Headroom(*View, *App) (all Resources) {
	for kind := range all {
		all[kind] = 1 << 40
	}
	return all
}

func (Defaults) Explain(*View, *App) (none types.Option[scheduler.Reason]) { return none }

// Update and the functions after it are for the bindings.
func Update(now uint64, all []changes.Change) {
	view.Now = now
	listener, listens := policy.(Listener)
	for _, change := range all {
		if listens {
			listener.OnChange(&view, change)
		}
		view.apply(change)
	}
}

func UpdateFit(_ uint64, all []verdicts.FitChange) {
	for _, change := range all {
		view.applyFit(change)
	}
}

func Schedule(now uint64, slice uint32, host *scheduler.Round) types.Option[uint64] {
	defer host.Drop()
	view.Now = now
	round := &Round{View: &view, Now: now, Host: host, slice: int(slice)}
	round.WakeAt(policy.Schedule(round))
	if round.nextTurn != 0 {
		return types.Some(round.nextTurn)
	}
	return types.None[uint64]()
}

func Admit(submission scheduler.Submission, existing types.Option[uint32]) types.Result[scheduler.Admission, string] {
	var app *App
	if existing.IsSome() {
		app = view.Apps[existing.Some()]
	}
	admission, err := policy.Admit(&view, submission, app)
	if err != nil {
		return types.Err[scheduler.Admission](err.Error())
	}
	return types.Ok[scheduler.Admission, string](admission)
}

func Queues() []scheduler.Queue { return policy.Queues(&view) }
func Shares() []scheduler.Share { return policy.Shares(&view) }

func Headroom(app uint32) []int64 {
	headroom := policy.Headroom(&view, view.Apps[app])
	return headroom[:]
}

func Explain(app uint32) types.Option[scheduler.Reason] { return policy.Explain(&view, view.Apps[app]) }

func Plans() []planner.Plan {
	if own, plans := policy.(Planner); plans {
		return own.Plans(&view)
	}
	return nil
}

func Fit(now uint64, request planner.Request) types.Result[[]changes.Slot, string] {
	own, plans := policy.(Planner)
	if !plans {
		return types.Err[[]changes.Slot]("the scheduler takes no reservations")
	}
	view.Now = now
	slots, err := own.Fit(&view, request)
	if err != nil {
		return types.Err[[]changes.Slot](err.Error())
	}
	return types.Ok[[]changes.Slot, string](slots)
}
