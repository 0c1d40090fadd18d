"""What a container cannot show, on an emulated machine with a kernel of its own."""
