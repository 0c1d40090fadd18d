"""What each release has stored and handed out. Every key in it was made for it, and guards nothing."""
