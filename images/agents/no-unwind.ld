/* The agent aborts on a panic, so the unwind tables of its Rust code, a tenth of its size, are never needed.
   Those of the C libraries stay: without its own, the unwinder aborts when RUST_BACKTRACE asks for a trace.
   Only GNU ld can drop them file by file. */
SECTIONS { /DISCARD/ : { *muster_agent-*.o(.eh_frame) } } INSERT AFTER .text;
