//! What lapses, and what is done about it.
