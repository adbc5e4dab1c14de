;; What every test guest has. The answer to a call is built at address 0, what imports return goes to 64,
;; texts start at 1024, and the heap starts at 64 KiB and is emptied after each call.

(import "weir:interceptor/host@1.0.0" "log" (func $log (param i32 i32 i32)))
(import "weir:interceptor/host@1.0.0" "count" (func $count (param i32 i32 i64)))
(import "weir:interceptor/host@1.0.0" "now" (func $now (result i64)))
(import "weir:interceptor/host@1.0.0" "time-zone" (func $time-zone (param i32)))
(import "weir:interceptor/host@1.0.0" "utc-offset" (func $utc-offset (param i32 i32 i64 i32)))
(import "weir:interceptor/host@1.0.0" "random" (func $random (result i64)))
(import "weir:interceptor/host@1.0.0" "agent-info" (func $agent-info (param i32 i32 i32)))
(import "weir:interceptor/host@1.0.0" "read-data" (func $read-data (param i32 i32 i32)))

(memory (export "memory") 1)
(global $heap (mut i32) (i32.const 65536))
;; How many events this instance has been offered, not counting the current one.
(global $seen (mut i32) (i32.const 0))

(func $allocate (param $size i32) (result i32) (local $start i32) (local $missing i32)
  (local.set $start (global.get $heap))
  (global.set $heap (i32.and (i32.add (i32.add (local.get $start) (local.get $size)) (i32.const 7)) (i32.const -8)))
  (local.set $missing (i32.sub (i32.add (i32.shr_u (global.get $heap) (i32.const 16)) (i32.const 1)) (memory.size)))
  (if (i32.gt_s (local.get $missing) (i32.const 0)) (then (drop (memory.grow (local.get $missing)))))
  (local.get $start))

(func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (call $allocate (local.get 3)))

(func $reset
  (memory.fill (i32.const 0) (i32.const 0) (i32.const 64))
  (global.set $heap (i32.const 65536)))

;; Stores a string or a list: its address and length.
(func $put (param $at i32) (param $address i32) (param $length i32)
  (i32.store (local.get $at) (local.get $address))
  (i32.store offset=4 (local.get $at) (local.get $length)))

(func $get (param $at i32) (result i32 i32)
  (i32.load (local.get $at))
  (i32.load offset=4 (local.get $at)))

;; A record of two strings or lists, such as a header or an event.
(func $pair (param i32 i32 i32 i32) (result i32) (local $at i32)
  (local.set $at (call $allocate (i32.const 16)))
  (call $put (local.get $at) (local.get 0) (local.get 1))
  (call $put (i32.add (local.get $at) (i32.const 8)) (local.get 2) (local.get 3))
  (local.get $at))

;; Two such records as a list.
(func $both (param $one i32) (param $other i32) (result i32 i32)
  (call $pair (call $get (local.get $one)) (call $get (i32.add (local.get $one) (i32.const 8))))
  (drop (call $pair (call $get (local.get $other)) (call $get (i32.add (local.get $other) (i32.const 8)))))
  (i32.const 2))

;; Stores a variant whose payload is a string or a list.
(func $choose (param $at i32) (param $case i32) (param $address i32) (param $length i32)
  (i32.store (local.get $at) (local.get $case))
  (call $put (i32.add (local.get $at) (i32.const 4)) (local.get $address) (local.get $length)))

(func $recurse (call $recurse))
