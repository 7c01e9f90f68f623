; Runs a step table. The calling thread walks the table, and shares each large step with the pool.
;
; Everything is i64 words.
;   A call:   where its failure flag is, whether it wants the pool, the steps to start and stop
;             at, a callback, its patience, and a table.
;   A table:  for each step its kernel, where in the table its arguments are, its task count,
;             whether it is shared, and the fuel that a task burns; then the arguments.
;   A nest:   a step with no kernel, whose tasks are rounds of a table of its own. Rounds that are
;             not shared run in order, which makes a loop. Its arguments: the table's steps and
;             words, the number of patches, the table, the patches.
;   A patch:  the word that it moves, an int32 for each round, the bytes for each unit of that, and
;             the bytes for each thread.
;
; The pool's words come in groups that lie on separate cache lines:
;    0  a count of shared steps, which workers watch     1, 2  the step's kernel and arguments
;    3  whether the call has been stopped
;   16  tasks not yet finished
;   32  whether a caller owns the pool    33  the thread count    34  sched_yield
;   35  clock_gettime    36  the monotonic clock's number    37  whether Python may be called
;   48 + 16 t  thread t's tasks: the next one in the low half, the end in the high half
;
; A thread takes its own tasks from the front and others' from the back. No step waits for a
; worker that has taken nothing, so one that is asleep or descheduled costs only its help.
;
; The caller has a watch: its fuel, when its patience ends, the call and the pool. It reads the clock
; when the fuel runs out, and calls back when its patience does. The callback gives new patience, in
; nanoseconds. If it gives none, the call is stopped: the caller skips every task that it comes to.
; A worker's watch has no call. When its fuel runs out, it sees whether the caller has stopped.

; Whether the call goes on. If not, the fuel stays spent.
define internal i1 @look_up(ptr %watch) nounwind {
start:
  %time = alloca {i64, i64}
  %held = load {i64, i64, ptr, ptr}, ptr %watch
  %due = extractvalue {i64, i64, ptr, ptr} %held, 1
  %call = extractvalue {i64, i64, ptr, ptr} %held, 2
  %pool = extractvalue {i64, i64, ptr, ptr} %held, 3
  %is_worker = icmp eq ptr %call, null
  br i1 %is_worker, label %follow, label %lead
follow:
  %halt = call i64 @word(ptr %pool, i64 3)
  %is_halted = icmp ne i64 %halt, 0
  br i1 %is_halted, label %stop, label %refuel
lead:
  %patience = getelementptr i64, ptr %call, i64 5
  %before = load i64, ptr %patience
  %was_stopped = icmp eq i64 %before, 0
  br i1 %was_stopped, label %stop, label %read
read:
  %clock_word = call i64 @word(ptr %pool, i64 35)
  %clock = inttoptr i64 %clock_word to ptr
  %kind = call i64 @word(ptr %pool, i64 36)
  %narrow = trunc i64 %kind to i32
  call i32 %clock(i32 %narrow, ptr %time)
  %parts = load {i64, i64}, ptr %time
  %seconds = extractvalue {i64, i64} %parts, 0
  %fraction = extractvalue {i64, i64} %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %is_first = icmp eq i64 %due, 0
  br i1 %is_first, label %wind, label %compare
compare:
  %is_late = icmp sge i64 %now, %due
  %python = call i64 @word(ptr %pool, i64 37)
  %is_alive = icmp ne i64 %python, 0
  %asks = and i1 %is_late, %is_alive
  br i1 %asks, label %ask, label %refuel
ask:
  store i64 0, ptr %patience
  %callback_word = call i64 @word(ptr %call, i64 4)
  %callback = inttoptr i64 %callback_word to ptr
  call void %callback()
  br label %wind
wind:
  %given = load i64, ptr %patience
  %next = add i64 %now, %given
  %slot = getelementptr i64, ptr %watch, i64 1
  store i64 %next, ptr %slot
  %is_stopped = icmp eq i64 %given, 0
  br i1 %is_stopped, label %stop, label %refuel
refuel:
  store i64 FUEL, ptr %watch
  ret i1 true
stop:
  store i64 0, ptr %watch
  ret i1 false
}

; `pool` is null where steps may not be shared.
define internal void @perform(ptr %kernel, ptr %arguments, i64 %task, i64 %thread, ptr %pool, ptr %watch, i64 %burnt) nounwind {
  %fuel = load i64, ptr %watch
  %left = sub i64 %fuel, %burnt
  store i64 %left, ptr %watch
  %has_fuel = icmp sgt i64 %left, 0
  br i1 %has_fuel, label %choose, label %look
look:
  %goes_on = call i1 @look_up(ptr %watch)
  br i1 %goes_on, label %choose, label %skip
skip:
  ret void
choose:
  %is_nest = icmp eq ptr %kernel, null
  br i1 %is_nest, label %nest, label %plain
nest:
  call void @one_round(ptr %arguments, i64 %task, i64 %thread, ptr %pool, ptr %watch)
  ret void
plain:
  call void %kernel(ptr %arguments, i64 %task, i64 %thread)
  ret void
}

define internal void @one_round(ptr %nest, i64 %round, i64 %thread, ptr %pool, ptr %watch) nounwind {
start:
  %head = load [3 x i64], ptr %nest
  %steps = extractvalue [3 x i64] %head, 0
  %words = extractvalue [3 x i64] %head, 1
  %count = extractvalue [3 x i64] %head, 2
  %original = getelementptr i64, ptr %nest, i64 3
  %patches = getelementptr i64, ptr %original, i64 %words
  %table = alloca i64, i64 %words, align 16
  %bytes = shl i64 %words, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %table, ptr %original, i64 %bytes, i1 false)
  br label %check
check:
  %index = phi i64 [0, %start], [%following, %move]
  %has_patch = icmp ult i64 %index, %count
  br i1 %has_patch, label %move, label %run
move:
  %address = getelementptr {i64, ptr, i64, i64}, ptr %patches, i64 %index
  %patch = load {i64, ptr, i64, i64}, ptr %address
  %position = extractvalue {i64, ptr, i64, i64} %patch, 0
  %places = extractvalue {i64, ptr, i64, i64} %patch, 1
  %unit = extractvalue {i64, ptr, i64, i64} %patch, 2
  %share = extractvalue {i64, ptr, i64, i64} %patch, 3
  %entry = getelementptr i32, ptr %places, i64 %round
  %narrow = load i32, ptr %entry
  %place = sext i32 %narrow to i64
  %by_round = mul i64 %place, %unit
  %by_thread = mul i64 %thread, %share
  %shift = add i64 %by_round, %by_thread
  %source = getelementptr i64, ptr %original, i64 %position
  %word = load i64, ptr %source
  %moved = add i64 %word, %shift
  %slot = getelementptr i64, ptr %table, i64 %position
  store i64 %moved, ptr %slot
  %following = add i64 %index, 1
  br label %check
run:
  call void @walk(ptr %table, i64 0, i64 %steps, i64 %thread, ptr %pool, ptr %watch)
  ret void
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal i64 @word(ptr %base, i64 %index) nounwind {
  %slot = getelementptr i64, ptr %base, i64 %index
  %value = load atomic i64, ptr %slot acquire, align 8
  ret i64 %value
}

define internal ptr @tasks_of(ptr %pool, i64 %thread) nounwind {
  %first = getelementptr i64, ptr %pool, i64 48
  %slot = getelementptr [16 x i64], ptr %first, i64 %thread
  ret ptr %slot
}

; Spins at first, and then lets other threads have the core.
define internal void @relax(ptr %pool, i64 %round) nounwind {
  %low = and i64 %round, 255
  %is_due = icmp eq i64 %low, 255
  br i1 %is_due, label %give_way, label %spin
give_way:
  %slot = getelementptr i64, ptr %pool, i64 34
  %yield = load ptr, ptr %slot
  call i32 %yield()
  ret void
spin:
  PAUSE
  ret void
}

; Runs tasks of the current step until none is left to take.
define internal void @work(ptr %pool, i64 %self, ptr %watch, i64 %burnt) nounwind {
start:
  %threads = call i64 @word(ptr %pool, i64 33)
  br label %visit
visit:
  %distance = phi i64 [0, %start], [%further, %move_on]
  %done_before = phi i64 [0, %start], [%done, %move_on]
  %sum = add i64 %self, %distance
  %owner = urem i64 %sum, %threads
  %is_own = icmp eq i64 %distance, 0
  %slot = call ptr @tasks_of(ptr %pool, i64 %owner)
  br label %look
look:
  %done = phi i64 [%done_before, %visit], [%done, %take], [%done_now, %run]
  %range = load atomic i64, ptr %slot monotonic, align 8
  %next = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %has_task = icmp ult i64 %next, %end
  br i1 %has_task, label %take, label %move_on
take:
  %change = select i1 %is_own, i64 1, i64 -4294967296
  %rest = add i64 %range, %change
  %attempt = cmpxchg ptr %slot, i64 %range, i64 %rest acquire monotonic, align 8
  %is_taken = extractvalue {i64, i1} %attempt, 1
  br i1 %is_taken, label %run, label %look
run:
  ; Read only now: the step cannot end while this thread holds one of its tasks.
  %address = call i64 @word(ptr %pool, i64 1)
  %kernel = inttoptr i64 %address to ptr
  %block = call i64 @word(ptr %pool, i64 2)
  %arguments = inttoptr i64 %block to ptr
  %last = sub i64 %end, 1
  %task = select i1 %is_own, i64 %next, i64 %last
  call void @perform(ptr %kernel, ptr %arguments, i64 %task, i64 %self, ptr null, ptr %watch, i64 %burnt)
  %done_now = add i64 %done, 1
  br label %look
move_on:
  %further = add i64 %distance, 1
  %has_more = icmp ult i64 %further, %threads
  br i1 %has_more, label %visit, label %leave
leave:
  %did_any = icmp ne i64 %done, 0
  br i1 %did_any, label %report, label %return
report:
  %unfinished = getelementptr i64, ptr %pool, i64 16
  atomicrmw sub ptr %unfinished, i64 %done release, align 8
  br label %return
return:
  ret void
}

define internal void @share(ptr %pool, ptr %kernel, ptr %arguments, i64 %count, ptr %watch, i64 %burnt) nounwind {
start:
  %threads = call i64 @word(ptr %pool, i64 33)
  %current = getelementptr i64, ptr %pool, i64 1
  store atomic ptr %kernel, ptr %current monotonic, align 8
  %block = getelementptr i64, ptr %pool, i64 2
  store atomic ptr %arguments, ptr %block monotonic, align 8
  %unfinished = getelementptr i64, ptr %pool, i64 16
  store atomic i64 %count, ptr %unfinished monotonic, align 8
  br label %deal
deal:
  %thread = phi i64 [0, %start], [%following, %deal]
  %first = phi i64 [0, %start], [%end, %deal]
  %following = add i64 %thread, 1
  %scaled = mul i64 %count, %following
  %end = udiv i64 %scaled, %threads
  %high = shl i64 %end, 32
  %range = or i64 %high, %first
  %slot = call ptr @tasks_of(ptr %pool, i64 %thread)
  store atomic i64 %range, ptr %slot release, align 8
  %has_more = icmp ult i64 %following, %threads
  br i1 %has_more, label %deal, label %announce
announce:
  %seen = load atomic i64, ptr %pool monotonic, align 8
  %counted = add i64 %seen, 1
  store atomic i64 %counted, ptr %pool release, align 8
  call void @work(ptr %pool, i64 0, ptr %watch, i64 %burnt)
  br label %check
check:
  %round = phi i64 [0, %announce], [%next_round, %wait]
  %left = call i64 @word(ptr %pool, i64 16)
  %is_finished = icmp eq i64 %left, 0
  br i1 %is_finished, label %return, label %linger
linger:
  ; A worker's task may be a whole loop.
  %low = and i64 %round, 255
  %is_due = icmp eq i64 %low, 255
  br i1 %is_due, label %look, label %wait
look:
  %goes_on = call i1 @look_up(ptr %watch)
  br i1 %goes_on, label %wait, label %halt
halt:
  %halted = getelementptr i64, ptr %pool, i64 3
  store atomic i64 1, ptr %halted monotonic, align 8
  br label %wait
wait:
  call void @relax(ptr %pool, i64 %round)
  %next_round = add i64 %round, 1
  br label %check
return:
  ret void
}

; Returns once the pool has been idle for about half a millisecond. The thread then sleeps in Python.
define internal void @serve(ptr %pool, i64 %self) nounwind {
start:
  %own = alloca {i64, i64, ptr, ptr}
  %fresh = insertvalue {i64, i64, ptr, ptr} {i64 FUEL, i64 0, ptr null, ptr null}, ptr %pool, 3
  store {i64, i64, ptr, ptr} %fresh, ptr %own
  br label %watch
watch:
  %seen = phi i64 [-1, %start], [%count, %help], [%seen, %wait]
  %round = phi i64 [0, %start], [0, %help], [%next_round, %wait]
  %count = call i64 @word(ptr %pool, i64 0)
  %is_new = icmp ne i64 %count, %seen
  br i1 %is_new, label %help, label %idle
help:
  call void @work(ptr %pool, i64 %self, ptr %own, i64 0)
  br label %watch
idle:
  %is_late = icmp ugt i64 %round, 25000
  br i1 %is_late, label %consider, label %wait
consider:
  %owned = call i64 @word(ptr %pool, i64 32)
  %is_free = icmp eq i64 %owned, 0
  br i1 %is_free, label %return, label %wait
wait:
  call void @relax(ptr %pool, i64 %round)
  %next_round = add i64 %round, 1
  br label %watch
return:
  ret void
}

define internal void @walk(ptr %table, i64 %first, i64 %stop, i64 %thread, ptr %pool, ptr %watch) nounwind {
start:
  %has_pool = icmp ne ptr %pool, null
  br label %check
check:
  %index = phi i64 [%first, %start], [%following, %advance]
  %has_step = icmp ult i64 %index, %stop
  br i1 %has_step, label %begin, label %return
begin:
  %address = getelementptr {ptr, i64, i64, i64, i64}, ptr %table, i64 %index
  %step = load {ptr, i64, i64, i64, i64}, ptr %address
  %kernel = extractvalue {ptr, i64, i64, i64, i64} %step, 0
  %position = extractvalue {ptr, i64, i64, i64, i64} %step, 1
  %count = extractvalue {ptr, i64, i64, i64, i64} %step, 2
  %shared = extractvalue {ptr, i64, i64, i64, i64} %step, 3
  %burnt = extractvalue {ptr, i64, i64, i64, i64} %step, 4
  %arguments = getelementptr i64, ptr %table, i64 %position
  %is_large = icmp ne i64 %shared, 0
  %is_shared = and i1 %is_large, %has_pool
  br i1 %is_shared, label %together, label %alone
together:
  %fuel = load i64, ptr %watch
  %goes_on = icmp sgt i64 %fuel, 0
  br i1 %goes_on, label %deal, label %return
deal:
  call void @share(ptr %pool, ptr %kernel, ptr %arguments, i64 %count, ptr %watch, i64 %burnt)
  br label %advance
alone:
  %task = phi i64 [0, %begin], [%next_task, %alone]
  call void @perform(ptr %kernel, ptr %arguments, i64 %task, i64 %thread, ptr %pool, ptr %watch, i64 %burnt)
  %next_task = add i64 %task, 1
  %has_task = icmp ult i64 %next_task, %count
  br i1 %has_task, label %alone, label %advance
advance:
  %following = add i64 %index, 1
  br label %check
return:
  ret void
}

define internal i64 @run(ptr %pool, ptr %call, i64 %given) nounwind {
start:
  %watch = alloca {i64, i64, ptr, ptr}
  %with_call = insertvalue {i64, i64, ptr, ptr} {i64 FUEL, i64 0, ptr null, ptr null}, ptr %call, 2
  %with_pool = insertvalue {i64, i64, ptr, ptr} %with_call, ptr %pool, 3
  store {i64, i64, ptr, ptr} %with_pool, ptr %watch
  %patience = getelementptr i64, ptr %call, i64 5
  store i64 %given, ptr %patience
  %flag = load ptr, ptr %call
  store i64 0, ptr %flag
  %head = load [4 x i64], ptr %call
  %wants = extractvalue [4 x i64] %head, 1
  %first = extractvalue [4 x i64] %head, 2
  %stop = extractvalue [4 x i64] %head, 3
  %table = getelementptr i64, ptr %call, i64 6
  %owner = getelementptr i64, ptr %pool, i64 32
  %wants_pool = icmp ne i64 %wants, 0
  br i1 %wants_pool, label %claim, label %alone
claim:
  ; A caller that finds the pool in use runs alone: the other cores are busy anyway.
  %attempt = cmpxchg ptr %owner, i64 0, i64 1 acquire monotonic, align 8
  %is_claimed = extractvalue {i64, i1} %attempt, 1
  br i1 %is_claimed, label %together, label %alone
together:
  call void @walk(ptr %table, i64 %first, i64 %stop, i64 0, ptr %pool, ptr %watch)
  %halted = getelementptr i64, ptr %pool, i64 3
  store atomic i64 0, ptr %halted monotonic, align 8
  store atomic i64 0, ptr %owner release, align 8
  br label %return
alone:
  call void @walk(ptr %table, i64 %first, i64 %stop, i64 0, ptr null, ptr %watch)
  br label %return
return:
  %failure = load i64, ptr %flag
  %has_failed = icmp ne i64 %failure, 0
  %ending = zext i1 %has_failed to i64
  %last = load i64, ptr %patience
  %is_stopped = icmp eq i64 %last, 0
  %outcome = select i1 %is_stopped, i64 -1, i64 %ending
  ret i64 %outcome
}

; With a call and its first patience, runs it: 1 says that it failed, and -1 that it was stopped.
; With no call and a thread's number, serves as that thread.
define i64 @ENTRY_POINT(ptr %pool, ptr %call, i64 %number) nounwind {
  %is_worker = icmp eq ptr %call, null
  br i1 %is_worker, label %worker, label %caller
worker:
  call void @serve(ptr %pool, i64 %number)
  ret i64 0
caller:
  %outcome = call i64 @run(ptr %pool, ptr %call, i64 %number)
  ret i64 %outcome
}
