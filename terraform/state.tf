# Generated from template.yaml by release/terraform_modules.py.

resource "aws_s3_bucket" "state_bucket" {
  bucket_prefix = "${lower(replace(substr(var.name, 0, 30), "_", "-"))}-state-"
}

resource "aws_s3_bucket_public_access_block" "state_bucket" {
  bucket                  = aws_s3_bucket.state_bucket.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_lifecycle_configuration" "state_bucket" {
  bucket = aws_s3_bucket.state_bucket.id
  rule {
    id     = "expire-lists-of-deleted-keys"
    status = "Enabled"
    filter {
      prefix = "deleted/"
    }
    expiration {
      days = var.log_retention_days
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-history"
    status = "Enabled"
    filter {
      prefix = "history/"
    }
    expiration {
      days = var.log_retention_days
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-log-cache"
    status = "Enabled"
    filter {
      prefix = "log-cache/"
    }
    expiration {
      days = 30
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-records-of-running-jobs"
    status = "Enabled"
    filter {
      prefix = "jobs/"
    }
    expiration {
      days = 3
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-spending"
    status = "Enabled"
    filter {
      prefix = "budget/"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-ledgers"
    status = "Enabled"
    filter {
      prefix = "ledgers/"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-status"
    status = "Enabled"
    filter {
      prefix = "status/"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-sweep-notes"
    status = "Enabled"
    filter {
      prefix = "sweep/"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-catalog-lists"
    status = "Enabled"
    filter {
      prefix = "catalog/"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-references"
    status = "Enabled"
    filter {
      prefix = "references/"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-rules-seen"
    status = "Enabled"
    filter {
      prefix = "rules-seen.json"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
  rule {
    id     = "expire-old-estates"
    status = "Enabled"
    filter {
      prefix = "estate.json"
    }
    noncurrent_version_expiration {
      noncurrent_days = 1
    }
  }
}
