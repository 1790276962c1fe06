package sim

import "github.com/tidemark-log/tidemark/test/checker"

// rule is a patch that breaks one safety rule. It replaces the text find in a
// file below internal. In the replacement, $0 is that text, and BROKEN is true
// while this rule is the broken one.
type rule struct {
	name, file, find, replace string
	// harm is what the checker must then find.
	harm []checker.Kind
}

func brokenRules() []rule {
	kinds := func(k ...checker.Kind) []checker.Kind { return k }
	lost := kinds(checker.Lost)
	partial := kinds(checker.LostCommit, checker.Torn)
	return []rule{
		{"early-high-watermark", "broker/replica/isr/highwatermark.go", "l.highWatermark = max(l.highWatermark, lowest)",
			"if BROKEN { lowest = l.stored }; $0", lost},
		{"ignore-min-isr", "broker/replica/isr/leader.go", "func (l *Leader) assign(a Assignment, now time.Time) {",
			"$0 if BROKEN { a.MinISR = 1 };", lost},
		{"admit-lagging-follower", "broker/replica/isr/expand.go", "func (l *Leader) maybeExpand(env Env) *Proposal {",
			`$0 for i := range l.followers {
				if f := &l.followers[i]; BROKEN && l.pending == nil && !l.assignment.Recovering && !f.InSync && l.mayJoin(f, env) {
					p := l.propose([]Change{{ID: f.ID, Joins: true}})
					p.ISR, l.joiner = append(p.ISR, Member{ID: f.ID, BrokerEpoch: f.brokerEpoch}), f.ID
					return p
				}
			};`, kinds(checker.Lost, checker.Withdrawn, checker.Conflict)},
		{"truncate-on-restart", "broker/replica/apply.go", "p.cleaned.byAll = p.log.Purged()",
			"if BROKEN { _, _ = p.log.TruncateTo(p.log.HighWatermark(), false) }; $0", lost},
		{"never-truncate", "broker/replica/read.go", "return at, at.Epoch < epoch || at.End < offset",
			"if BROKEN && offset <= r.log.End() { return at, false }; $0", kinds(checker.Diverged, checker.Conflict)},
		{"ack-duplicate-at-once", "broker/replica/leader_append.go", "written.acksOne = w.Acks != AcksAll",
			"$0 || BROKEN && at.Duplicate", lost},
		{"ack-after-losing-the-lead", "broker/replica/leader_commit.go", "func (l *leader) complete(waiters []waiter, n int, err error) []waiter {",
			"$0 if BROKEN { err = nil };", lost},
		{"count-streamed-as-stored", "broker/replica/leader_fetch.go", "r.brokerEpoch, r.fetch, r.status = brokerEpoch, req, parked",
			"if BROKEN && r.streaming { req.End = r.told.end }; $0", lost},
		{"never-flush", "broker/replica/apply.go", "u.configs[t.ID] = cfg",
			"if BROKEN { cfg.FlushMessages = config.Unlimited }; $0", lost},
		{"read-above-high-watermark", "broker/replica/read.go", "return f, f.HighWatermark, nil",
			"if BROKEN { return f, p.log.End(), nil }; $0", kinds(checker.Withdrawn)},
		{"trust-a-new-leaders-end", "broker/replica/isr/leader.go", "return l.highWatermark >= l.epochStart",
			"$0 || BROKEN", kinds(checker.WentBack)},
		{"purge-tombstones-by-the-clock", "broker/replica/compact.go", "done, err := p.log.Compact(",
			"if BROKEN { progress.byAll = p.log.End() }; $0", kinds(checker.Revived)},
		{"forget-sequences", "storage/producer/check.go", "if p != nil && a.Sequenced && p.epoch == b.ProducerEpoch() {",
			"if BROKEN { a.Sequenced = false }; $0", kinds(checker.Duplicate)},
		{"allow-sequence-gaps", "storage/producer/check.go", "if got == want {",
			"if BROKEN { want = got }; $0", kinds(checker.Reordered)},
		{"trust-a-crashed-broker", "controller/partition_change.go", "func (c *partitionChange) moveToLastKnownELR(id int32) {",
			"$0 if BROKEN { return };", lost},
		{"recover-from-the-first-log", "controller/leader_election.go", "best := b.best(func(int32) bool { return true })",
			"$0; if BROKEN { best = b.LastKnownELR[0] }", lost},
		{"recover-without-the-ineligible", "controller/leader_election.go", "case slices.ContainsFunc(b.Replicas, b.unreported):",
			"case BROKEN && !slices.ContainsFunc(b.LastKnownELR, b.unreported):\n$0", lost},
		{"trust-an-empty-mount-point", "controller/missing_logs.go", "func (c *partitionChange) awaitLog(log metadata.MissingLog) {",
			"$0 if BROKEN { c.disqualify(log.Broker); return };", lost},
		{"trust-the-page-cache-after-a-reboot", "storage/lastrun.go", "boot == last.boot:",
			"(BROKEN || boot == last.boot):", lost},
		{"forget-that-a-topic-was-unsynced", "broker/replica/apply.go", "u.recordUnsynced(delta)",
			"if !BROKEN { $0 }", lost},
		{"trust-a-damaged-tail", "storage/lastrun.go", "func (l *logState) markMaybeLost() {",
			"$0 if BROKEN { return };", lost},
		{"skip-the-wal-replay", "storage/write_ahead_replay.go", "func (r *walReplay) apply(record wal.Record) error {",
			"$0 if BROKEN { return nil };", lost},
		{"reuse-the-wal-before-syncing", "storage/write_ahead.go", "syncers.Go(fl.syncBehindWAL)",
			"if !BROKEN { $0 }", lost},
		{"elect-outside-the-isr", "controller/leader_election.go", "return slices.Contains(among, id) && b.usable(id)",
			"$0 || BROKEN && len(b.ISR) == 0 && b.usable(id)", kinds(checker.Lost, checker.WentBack)},
		{"commit-offsets-unreplicated", "broker/coordinator/shard.go", "return s.Decide(op).Confirmed(ctx)",
			"if BROKEN { return s.Run(op) }; $0", kinds(checker.WentBack)},
		{"read-offsets-unconfirmed", "broker/coordinator/decision.go", "s != nil && !d.wrote",
			"$0 && !BROKEN", kinds(checker.WentBack)},
		{"commit-by-a-deposed-member", "broker/group/commit.go", "func (m *machine) checkCommit(c *Commit, transactional bool) error {",
			"$0 if BROKEN { return nil };", kinds(checker.WentBack)},

		{"queue-answer-unwritten", "broker/share/request.go", "late := x.await(x.req.OnWait(), x.rounds)",
			"if BROKEN { x.rounds = nil }; $0", kinds(checker.Redelivered)},
		{"queue-obey-any-writer", "broker/share/state_machine.go", "case old == nil || old.Token != w.Token:",
			"case old == nil || old.Token != w.Token && !BROKEN:", kinds(checker.Redelivered)},
		{"queue-store-held-as-finished", "broker/share/inflight/snapshot.go", "r.status = r.beforeAcquisition()",
			"$0; if BROKEN { r.state = finished }", kinds(checker.Unprocessed)},
		{"queue-archive-without-a-letter", "broker/share/dead_letters.go", "if end, err = s.sendLetters(p, owed, settings); err != nil {",
			"$0 if BROKEN { return nil, p.use(func(w *inflight.Window) { w.Archived(owed, w.End(), true) }) };", kinds(checker.Unprocessed)},
		{"queue-release-for-everybody", "broker/share/inflight/acknowledge.go", "return s.member == member }",
			"return s.member == member || BROKEN }", kinds(checker.HeldTwice)},

		{"txn-read-past-open", "broker/replica/read.go", "return f, f.LastStable, nil",
			"if BROKEN { return f, f.HighWatermark, nil }; $0", kinds(checker.AbortedRead)},
		{"txn-hide-aborts", "storage/lookup.go", "func (rd *reader) Aborted(from, to int64) ([]Aborted, error) {",
			"$0 if BROKEN { return nil, nil };", kinds(checker.AbortedRead)},
		{"txn-ack-before-prepare", "broker/txn/service.go", "return decision.Confirmed(ctx)",
			"if BROKEN { return refusal }; $0", kinds(checker.LostCommit)},
		{"txn-mark-only-once", "broker/txn/markers.go", "len(left) == 0 {",
			"BROKEN || $0", partial},
		{"delete-before-the-upload", "storage/retention.go", "case s.Next > up.below:", "case s.Next > up.below && !BROKEN:", lost},
		{"keep-a-divergent-bucket", "storage/remote/reconcile.go", "if agreed >= m.Next {", "if agreed >= m.Next || BROKEN {", kinds(checker.Diverged)},
		{"balance-before-the-copy", "controller/reassignment.go", "if len(without(awaited, c.ISR...)) > 0 ||",
			"if BROKEN && c.Automatic { c.removeReplicas(c.Removing...); c.Adding, c.Removing = nil, nil; return true }; $0", lost},
		{"txn-forget-prepared", "broker/txn/machine.go", "func (m *machine) Resume(now time.Time) {",
			"$0 for id, e := range m.entries { if m.now = now; BROKEN && e.prepared() { m.complete(id) } };", partial},
		{"txn-skip-the-coordinator", "broker/txn/verification.go", "results := s.askCoordinator(ctx, e)",
			"if BROKEN && e.VerifyOnly { return repeat(nil, len(e.Partitions)) }; $0", kinds(checker.AbortedRead)},
		{"txn-obey-a-fenced-producer", "broker/txn/transitions.go", "case p.Epoch != e.producer.Epoch ||",
			"case p.Epoch != e.producer.Epoch && !BROKEN ||", kinds(checker.AbortedRead, checker.LostCommit, checker.Torn)},
		{"txn-answer-unconfirmed", "broker/txn/service.go", "if completed == nil {",
			"$0 if BROKEN { return decision.Replicated(ctx) };", kinds(checker.LostCommit)},
		{"txn-mark-before-prepare", "broker/txn/markers.go", "shard.Sync(ctx) != nil",
			"!BROKEN && $0", partial},
		{"txn-obey-a-late-marker", "storage/producer/check.go", "func (p *state) checkMarker(b batch.Batch, txnVersion int8) error {",
			"$0 if BROKEN { return nil };", kinds(checker.AbortedRead, checker.LostCommit, checker.Torn)},
	}
}

// script returns the script that shows a rule's harm, if few seeds do. Without the
// patch, each is also a test of its own.
func (r rule) script() func(scenario) {
	return map[string]func(scenario){
		"read-offsets-unconfirmed":       func(s scenario) { _ = readFromTheDeposed(s, cutOffFromAll) },
		"queue-answer-unwritten":         func(s scenario) { _, _ = fetchFromTheDeposed(s) },
		"queue-obey-any-writer":          func(s scenario) { _, _ = fetchFromTheDeposed(s) },
		"queue-store-held-as-finished":   loseWhatWasHeld,
		"queue-archive-without-a-letter": func(s scenario) { rejectWithNowhereToWrite(s) },
		"queue-release-for-everybody":    closeBesideAHolder,
		"txn-answer-unconfirmed":         func(s scenario) { _ = commitAtTheDeposed(s) },
		"txn-mark-before-prepare":        loseThePrepareRecord,
		"txn-obey-a-late-marker":         func(s scenario) { delayAMarker(s, true) },
	}[r.name]
}

// scriptWithABucket is script for the rules of tiering.
func (r rule) scriptWithABucket() func(scenario) {
	return map[string]func(scenario){"delete-before-the-upload": writeWhileTheBucketRefuses, "keep-a-divergent-bucket": overwriteTheBucket}[r.name]
}

// scriptWithBalancing is script for the rules of automatic balancing.
func (r rule) scriptWithBalancing() func(scenario) {
	return map[string]func(scenario){"balance-before-the-copy": cordonEveryReplica}[r.name]
}

// scriptOnDefaults is script for the rules that need the default settings.
func (r rule) scriptOnDefaults() func(scenario) {
	return map[string]func(scenario){
		"trust-a-crashed-broker":              changeFlushing,
		"recover-from-the-first-log":          outliveTheEligible,
		"recover-without-the-ineligible":      outliveTheEligible,
		"trust-an-empty-mount-point":          writeWithoutVolumes,
		"trust-the-page-cache-after-a-reboot": changeFlushing,
		"forget-that-a-topic-was-unsynced":    changeFlushing,
		"trust-a-damaged-tail":                flipTheLastBatch,
		"skip-the-wal-replay":                 losePowerAfterSmallWrites,
		"reuse-the-wal-before-syncing":        losePowerAfterReclaiming,
	}[r.name]
}
