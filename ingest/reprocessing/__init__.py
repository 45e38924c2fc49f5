"""Runs models on the keyframes in the log, and appends what they find to derived sessions."""
