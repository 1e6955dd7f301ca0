"""Protocols, baselines and peers. They measure the shipped code through its public interface."""
