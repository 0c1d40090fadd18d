"""What each release has stored and handed out. Its keys were made for it, and guard nothing."""
