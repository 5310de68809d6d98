"""What the commands do, a folder a job."""
