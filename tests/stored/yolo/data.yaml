train: images/train
test: images/test
nc: 2
names:
  0: cat
  1: dog
