"""Turning a recording into stages, the stages into tasks, and the tasks into a tape to replay."""
