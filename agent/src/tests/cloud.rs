//! An agent on a cloud's machine.
