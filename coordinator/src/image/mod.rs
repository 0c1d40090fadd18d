//! Baking the agent and a token into a root folder or a disk image.
