"""Recurrent PPO and TD3, and their optimisers."""
