"""Recipes that make packs. The only part of mien that imports torch."""
