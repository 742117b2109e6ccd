"""Dye4AI in a stock mitmdump of the same environment: mitmdump -s addons/dye4ai.py"""

from dye4ai_proxy.mitmdump import Dye4AI

addons = [Dye4AI()]
