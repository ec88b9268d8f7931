"""The schedule for GPUs, which stages blocks in local memory."""
