apiVersion: v2
name: gyre
description: A test farm whose agents are pods that come and go with the work
version: 0.1.0
appVersion: 0.1.0
