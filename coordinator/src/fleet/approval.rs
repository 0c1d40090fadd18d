//! An operator's yes or no to a newcomer.
