"""Small real pictures."""

import base64
import io

from PIL import Image

SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30">\n<rect width="9" height="9"/>\n</svg>\n'
)


def raster(kind="PNG", size=(40, 30)):
    Image.new("RGB", size, "teal").save(data := io.BytesIO(), kind)
    return data.getvalue()


def held(data):
    return base64.b64encode(data).decode()
