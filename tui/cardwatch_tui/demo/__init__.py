"""A throwaway registry that watches invented agents on loopback."""
