"""`$batch`, in the multipart format of OData 4.0 and the JSON format of 4.01."""
