"""Deploys an app: finds its files, imports it in a child, and applies its resources."""
