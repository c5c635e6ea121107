"""Makes packs. The only part of mien that imports torch.

`siamese`, `distill` and `fan` are the commands. Each loads faces from `data`, and has the `harness` run its
`recipes` on the `networks`.
"""
