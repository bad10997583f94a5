"""OpenCV 4's Haar cascade for the `faces` benchmark. OpenCV 5 has none, so this runs in an environment of its own.

python haar.py SMALLEST PICTURES.npz prints the seconds of the search, and each picture's boxes and scores, as JSON.
"""

import json
import sys
import time

import cv2
import numpy as np


def main(smallest, file):
    cv2.setNumThreads(1)
    haar = cv2.CascadeClassifier(f"{cv2.data.haarcascades}/haarcascade_frontalface_alt2.xml")
    pictures = list(np.load(file).values())
    start = time.perf_counter()
    found = [haar.detectMultiScale2(picture, 1.1, 1, minSize=(smallest, smallest)) for picture in pictures]
    json.dump([time.perf_counter() - start, found], sys.stdout, default=np.ndarray.tolist)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
