//! The first login, with no access to the coordinator's machine.
