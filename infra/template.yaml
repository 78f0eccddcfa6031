AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: xgsi, attached to one existing DynamoDB table

Parameters:
  TableName:
    Type: String
    Description: The base table. This stack never changes it.
    AllowedPattern: "[A-Za-z0-9_.-]{3,250}"
  StreamArn:
    Type: String
    Description: Its stream, which must be NEW_AND_OLD_IMAGES.
    AllowedPattern: "arn:.+:table/.+/stream/.+"
  Architecture:
    Type: String
    Description: What the zip was built for.
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  KmsKeyArn:
    Type: String
    Description: The customer managed keys of the table and of xgsi's tables, if any, with commas between them.
    Default: ""
  AlarmTopicArn:
    Type: String
    Description: An SNS topic for the alarms to notify.
    Default: ""
  MemorySize:
    Type: Number
    Default: 512
    MinValue: 256
  QueueConcurrency:
    Type: Number
    Description: The most invocations that work on rechecks and scans at once.
    Default: 4
    MinValue: 2
  MaxBaseReads:
    Type: String
    Description: Read units a second that each invocation may take from the base table for rechecks. With auto, they follow its capacity.
    Default: auto
    AllowedPattern: "auto|unlimited|[1-9][0-9]*"
  BatchingWindowSeconds:
    Type: Number
    Description: How long Lambda gathers stream records. It lowers a quiet table's bill, and adds as much lag.
    Default: 0
    MinValue: 0
    MaxValue: 10
  LagAlarmMilliseconds:
    Type: Number
    Default: 300000
  LogLevel:
    Type: String
    Description: With info, each invocation also logs a line.
    Default: warn
    AllowedValues: [error, warn, info]
  LogRetentionDays:
    Type: Number
    Default: 30

Conditions:
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  IsGovCloud: !Equals [!Ref AWS::Partition, aws-us-gov]

Resources:
  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  WorkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # The watchdog counts on 14 days when it decides whether notes have expired.
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 20

  LogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        # The same as iam/processor.json, which the LocalStack suite checks.
        - PolicyName: processor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadBaseTable
                Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:DescribeTable, dynamodb:Scan]
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${TableName}
              - Sid: ReadStream
                Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${TableName}/stream/*
              - Sid: ReadControlTable
                Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:DescribeTable, dynamodb:GetItem, dynamodb:Query]
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${TableName}.xgsi
              - Sid: WriteControlTableButNoDefinition
                Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:DeleteItem, dynamodb:PutItem]
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${TableName}.xgsi
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [checkpoint, index, job, processor, queue, "queue#*", "segment#*", survey, "violation#*"]
              - Sid: KeepDerivedTables
                Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:BatchWriteItem
                  - dynamodb:DeleteItem
                  - dynamodb:DescribeTable
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:Scan
                  - dynamodb:UpdateItem
                Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${TableName}.xgsi.*
              - Sid: SendWork
                Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt WorkQueue.Arn
              - Sid: DrainDeadLetters
                Effect: Allow
                Action: [sqs:DeleteMessage, sqs:ReceiveMessage]
                Resource: !GetAtt DeadLetterQueue.Arn
              - Sid: ForAwsToPollTheStream
                Effect: Allow
                Action: [dynamodb:ListStreams]
                Resource: "*"
              - Sid: ForAwsToPollTheQueue
                Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: !GetAtt WorkQueue.Arn
              - Sid: ForAwsToKeepLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${LogGroup}:*
        - !If
          - HasKey
          - PolicyName: table-key
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Split [",", !Ref KmsKeyArn]
                  Condition:
                    StringLike: {kms:ViaService: dynamodb.*.amazonaws.com}
          - !Ref AWS::NoValue

  Function:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Ref AWS::StackName
      CodeUri: ../target/lambda/xgsi-lambda/bootstrap.zip
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: 60
      Role: !GetAtt Role.Arn
      # Scans and rechecks pass themselves on through the queue. xgsi bounds those chains itself.
      # GovCloud has no such setting.
      RecursiveLoop: !If [IsGovCloud, !Ref AWS::NoValue, Allow]
      Environment:
        Variables:
          XGSI_TABLE: !Ref TableName
          XGSI_STREAM_ARN: !Ref StreamArn
          XGSI_QUEUE_URL: !Ref WorkQueue
          XGSI_DEAD_LETTER_URL: !Ref DeadLetterQueue
          XGSI_MAX_RCU: !Ref MaxBaseReads
          XGSI_QUEUE_CONCURRENCY: !Ref QueueConcurrency
          XGSI_LOG: !Ref LogLevel
      Events:
        Watchdog:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  StreamMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Function
      EventSourceArn: !Ref StreamArn
      StartingPosition: TRIM_HORIZON
      BatchSize: 1000
      MaximumBatchingWindowInSeconds: !Ref BatchingWindowSeconds
      # A batch that is too much for the function's memory or time is halved.
      BisectBatchOnFunctionError: true
      FunctionResponseTypes: [ReportBatchItemFailures]
      # Under the stream's 24 hours, so that Lambda reports what it discards and the indexes go stale.
      MaximumRecordAgeInSeconds: 79200
      DestinationConfig:
        OnFailure:
          Destination: !GetAtt WorkQueue.Arn

  QueueMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref Function
      EventSourceArn: !GetAtt WorkQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref QueueConcurrency

  LagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-lag
      AlarmDescription: An index is behind. See docs/runbook.md.
      Namespace: xgsi
      MetricName: Lag
      Dimensions: [{Name: Table, Value: !Ref TableName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref LagAlarmMilliseconds
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

  # SQS's own measure. A message's age may include its delay, which is at most 900 s.
  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-backlog
      AlarmDescription: Rechecks are waiting on the work queue. See docs/runbook.md.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt WorkQueue.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1200
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: Messages on the work queue could not be processed. See docs/runbook.md.
      Namespace: xgsi
      MetricName: DeadLetters
      Dimensions: [{Name: Table, Value: !Ref TableName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

  ViolationsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-violations
      AlarmDescription: Some items cannot be indexed. See docs/runbook.md.
      Namespace: xgsi
      MetricName: Violations
      Dimensions: [{Name: Table, Value: !Ref TableName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

  StaleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-stale
      AlarmDescription: An index may have missed changes. See docs/runbook.md.
      Namespace: xgsi
      MetricName: Stale
      Dimensions: [{Name: Table, Value: !Ref TableName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

  WatchdogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-watchdog
      AlarmDescription: The watchdog has not finished a round. See docs/runbook.md.
      Namespace: xgsi
      MetricName: WatchdogRuns
      Dimensions: [{Name: Table, Value: !Ref TableName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

  # Lambda's own measure, which goes on even if the function dies before it can log.
  IteratorAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-iterator-age
      AlarmDescription: The function is behind the stream. See docs/runbook.md.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref Function}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref LagAlarmMilliseconds
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], []]

Outputs:
  FunctionName:
    Value: !Ref Function
  QueueArn:
    Description: For the operator's policy.
    Value: !GetAtt WorkQueue.Arn
