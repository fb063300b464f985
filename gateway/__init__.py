"""The doors that an EHR uses: HTTP, FHIR and MLLP."""
