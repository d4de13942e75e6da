"""Draws a plain poster: a disc, a headline and some lines under it."""

import argparse
import shutil
import subprocess
import sys

from PIL import Image, ImageDraw, ImageFont


def fonts_with(letters: set[str]) -> list[str]:
    if not shutil.which("fc-list"):
        sys.exit("fontconfig is not installed: give a font file with --font")
    pattern = ":charset=" + " ".join(f"{ord(letter):x}" for letter in letters)
    listed = subprocess.run(["fc-list", "-f", "%{file}\\n", pattern], capture_output=True, check=True, text=True)
    return sorted(listed.stdout.splitlines())


def blanks(path: str, letters: set[str]) -> set[str]:
    """Some fonts list a character, such as ℃, and draw nothing for it."""
    font = ImageFont.truetype(path, 32)
    return {letter for letter in letters if not font.getmask(letter).getbbox()}


def choose_font(text: str, given: str | None) -> str:
    """A font file that draws every character of the text."""
    letters = {letter for letter in text if not letter.isspace()}
    fonts = [given] if given else fonts_with(letters)
    if fonts:
        best = min(fonts, key=lambda path: len(blanks(path, letters)))
        lacking = blanks(best, letters)
        if not lacking:
            return best
    else:
        lacking = {letter for letter in letters if not fonts_with({letter})} or letters
    sys.exit(f"no font here can draw {' '.join(sorted(lacking))}: use other characters, or install a font")


def fitted(path: str, text: str, size: float, width: int) -> ImageFont.FreeTypeFont:
    length = ImageFont.truetype(path, size).getlength(text)
    return ImageFont.truetype(path, min(size, size * width / max(length, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--headline", required=True)
    parser.add_argument("--line", action="append", default=[])
    parser.add_argument("--size", default="1080x1440")
    parser.add_argument("--background", default="#14452f")
    parser.add_argument("--ink", default="#ffffff")
    parser.add_argument("--margin", type=int, default=96)
    parser.add_argument("--font")
    args = parser.parse_args()

    width, height = (int(side) for side in args.size.split("x"))
    inner_width, inner_height = width - 2 * args.margin, height - 2 * args.margin
    if min(inner_width, inner_height) <= 0:
        sys.exit("--margin leaves no room")
    font = choose_font(args.headline + "".join(args.line), args.font)

    poster = Image.new("RGB", (width, height), args.background)
    draw = ImageDraw.Draw(poster)
    radius = min(inner_width, inner_height) / 6
    draw.circle((width / 2, args.margin + inner_height / 5), radius, outline=args.ink, width=max(2, width // 120))
    headline = fitted(font, args.headline, inner_height / 8, inner_width)
    draw.text((width / 2, height / 2), args.headline, args.ink, headline, anchor="mm")
    step = inner_height * 0.35 / max(len(args.line), 4)
    for number, line in enumerate(args.line):
        middle = args.margin + inner_height * 0.65 + step * (number + 0.5)
        draw.text((width / 2, middle), line, args.ink, fitted(font, line, step / 2, inner_width), anchor="mm")
    poster.save(args.out)
    print(f"{args.out}: {width}x{height}")


if __name__ == "__main__":
    main()
