"""Agents for other architectures than this machine's, under emulation."""
