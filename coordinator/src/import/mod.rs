//! Turning other tools' files into a spec.
