"""Find wrong labels by holding them against detections: tables in, values out."""
