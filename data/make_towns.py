#!/usr/bin/env python3
"""Print towns.csv: 600 invented towns in 12 regions. Usage: make_towns.py > towns.csv"""

import random

# Each region's towns, then its centre: km east, km north, metres up and mm of rain a year.
REGIONS = [
    (90, (520, 170, 40, 600)),
    (70, (400, 290, 130, 720)),
    (60, (370, 420, 70, 960)),
    (55, (600, 320, 30, 610)),
    (55, (200, 80, 110, 1150)),
    (50, (330, 140, 90, 860)),
    (45, (280, 290, 370, 1290)),
    (45, (290, 660, 80, 1010)),
    (40, (430, 550, 110, 700)),
    (35, (380, 820, 150, 800)),
    (30, (340, 520, 420, 1400)),
    (25, (220, 840, 470, 1340)),
]
SPREADS = (32, 30, 24, 36)
STEMS = (
    "Alder Ash Barn Beck Birch Bram Bright Cald Clay Cole Crow Dun Elm Fair Fen Glen Gold Hart "
    "Haw Hazel Holm Kirk Lang Lark Mar Mill Nether Oak Pen Raven Red Rush Sand Stan Thorn Wil"
).split()
ENDINGS = (
    "borough bridge brook bury by combe cote dale field ford gate haven holt hurst ley mere "
    "stead ton wick worth"
).split()


def main() -> None:
    rng = random.Random(12)
    centres = [centre for towns, centre in REGIONS for _ in range(towns)]
    rng.shuffle(centres)
    names = rng.sample([stem + ending for stem in STEMS for ending in ENDINGS], len(centres))
    print("name,east_km,north_km,elevation_m,rainfall_mm")
    for name, centre in zip(sorted(names), centres, strict=True):
        east, north, elevation, rainfall = map(rng.gauss, centre, SPREADS)
        print(f"{name},{east:.2f},{north:.2f},{abs(elevation):.0f},{rainfall:.1f}")


if __name__ == "__main__":
    main()
