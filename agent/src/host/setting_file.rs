//! The small files in which the agent makes the system's settings last.
