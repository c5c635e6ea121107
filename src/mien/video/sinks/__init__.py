"""Where visits go: an attendance sheet, a webhook, a folder of crops and an annotated video."""
